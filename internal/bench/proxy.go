package main

import (
	"bytes"
	"io"
	"net"
	"time"
)

// startProxy forwards loopback connections to a server, and holds back what
// clients send. All of the delay goes one way because Go's timers cannot sleep
// for much less than a millisecond.
func startProxy(server string, delay time.Duration) (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go forward(client, server, delay)
		}
	}()
	return l, nil
}

// forward leaves it to the client to notice a failure.
func forward(client net.Conn, address string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	type packet struct {
		data []byte
		due  time.Time
	}
	wire := make(chan packet, 1024)
	go func() {
		defer close(wire)
		for buf := make([]byte, 64<<10); ; {
			n, err := client.Read(buf)
			if err != nil {
				return
			}
			wire <- packet{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	go func() {
		defer server.Close()
		for p := range wire {
			time.Sleep(time.Until(p.due))
			_, _ = server.Write(p.data)
		}
	}()
	_, _ = io.Copy(client, server)
}
