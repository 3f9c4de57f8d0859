package netguard_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

// No address here is dialled.
func TestPolicyDecides(t *testing.T) {
	office := netguard.Policy{netip.MustParsePrefix("10.1.0.0/16")}
	for text, allowed := range map[string]bool{
		"93.184.216.34": true, "2606:2800:220:1::1": true, "10.1.2.3": true, "::ffff:10.1.2.3": true,
		"10.2.0.1": false, "172.16.0.1": false, "192.168.1.1": false, "100.64.0.1": false, "169.254.1.1": false,
		"127.0.0.1": false, "0.0.0.0": false, "::": false, "::1": false, "::ffff:127.0.0.1": false,
		"fe80::1%eth0": false, "fd00::1": false, "64:ff9b::7f00:1": false, "2002:7f00:1::1": false,
		"64:ff9b::5db8:d822": true, "64:ff9b::a01:203": true, "64:ff9b::a02:1": false, "168.63.129.16": false,
		"255.255.255.255": false, "224.0.0.1": false, "::7f00:1": false, "fec0::1": false, "2001::1": false,
	} {
		if err := office.Check(netip.MustParseAddr(text)); (err == nil) != allowed {
			t.Errorf("Check(%s) = %v", text, err)
		}
	}
}

func TestClientRefusesLoopbackByAddressAndByName(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the request arrived") }))
	defer server.Close()
	for _, url := range []string{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)} {
		resp, err := netguard.Policy(nil).Client().Get(url)
		if err == nil {
			resp.Body.Close()
		}
		if _, notSent := errors.AsType[*agent.NotSentError](err); !notSent || !errors.Is(err, agent.ErrForbidden) {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestWriteOnAReusedConnectionIsSentOnce(t *testing.T) {
	for _, body := range []string{"", "{}"} {
		var writes atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && r.Header.Get("Idempotency-Key") == "k" {
				writes.Add(1)
				panic(http.ErrAbortHandler)
			}
		}))
		client := netguard.Loopback().Client()
		resp, err := client.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()

		req, _ := http.NewRequest(http.MethodPost, server.URL, strings.NewReader(body))
		req.Header.Set("Idempotency-Key", "k")
		if resp, err = client.Do(req); err == nil {
			resp.Body.Close()
		}
		if _, notSent := errors.AsType[*agent.NotSentError](err); err == nil || notSent || writes.Load() != 1 {
			t.Errorf("body %q: %d writes, error %v", body, writes.Load(), err)
		}
		server.Close()
	}
}
