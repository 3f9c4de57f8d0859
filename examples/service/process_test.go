//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const token = "owner-token"

// The test binary is the service when it is started as one.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SERVICE") != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// A process is the service, running.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	url            string
	stdout, stderr <-chan string
}

func start(t *testing.T, env []string, args ...string) *process {
	ctx, kill := context.WithTimeout(context.Background(), 2*time.Minute)
	p := &process{t: t, cmd: exec.CommandContext(ctx, must(os.Executable()), append(args, "-addr", "127.0.0.1:0")...)}
	p.cmd.Env = append(env, "BE_THE_SERVICE=1")
	p.stdout, p.stderr = lines(must(p.cmd.StdoutPipe())), lines(must(p.cmd.StderrPipe()))
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		kill()
		_ = p.cmd.Wait() // it was killed, or has been waited for
		http.DefaultClient.CloseIdleConnections()
	})
	p.url = strings.Fields(p.logged("listening url="))[0]
	return p
}

func lines(r io.Reader) <-chan string {
	c := make(chan string, 1000)
	go func() {
		defer close(c)
		for s := bufio.NewScanner(r); s.Scan(); {
			c <- s.Text()
		}
	}()
	return c
}

// logged waits for a text in the log, and returns the rest of its line.
func (p *process) logged(text string) string {
	p.t.Helper()
	for line := range p.stderr {
		if _, rest, ok := strings.Cut(line, text); ok {
			return rest
		}
		p.t.Log(line)
	}
	p.t.Fatalf("the service ended without logging %q", text)
	return ""
}

func (p *process) terminate() {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		p.t.Fatal(err)
	}
	p.logged("draining")
}

func (p *process) wait() {
	for line := range p.stderr {
		p.t.Log(line)
	}
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("after SIGTERM: %v", err)
	}
}

func (p *process) stop() {
	p.terminate()
	p.wait()
}

func (p *process) post(path, bearer, body string, status int) string {
	p.t.Helper()
	req := must(http.NewRequestWithContext(p.t.Context(), http.MethodPost, p.url+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+bearer)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	answer := string(must(io.ReadAll(resp.Body)))
	if resp.StatusCode != status {
		p.t.Fatalf("%s answered %d %s, want %d", path, resp.StatusCode, answer, status)
	}
	return answer
}

func (p *process) say(id, text string) {
	p.t.Helper()
	p.post("/webhook", token, fmt.Sprintf(`{"conversationId": "chat", "id": %q, "text": %q, "urgent": true}`, id, text), http.StatusAccepted)
}

type ids struct {
	ContentHash, RunID, ReleaseID, ToolID string
	Monitors                              []struct{ MonitorID string }
}

func (p *process) api(operation, body string) (answer ids) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.post("/v1/"+operation, token, body, http.StatusOK)), &answer); err != nil {
		p.t.Fatal(err)
	}
	return answer
}

// await polls, as a client must, until the answer holds a text.
func (p *process) await(operation, body, text string) string {
	p.t.Helper()
	for tick := time.Tick(20 * time.Millisecond); ; <-tick {
		if answer := p.post("/v1/"+operation, token, body, http.StatusOK); strings.Contains(answer, text) {
			return answer
		}
	}
}

type asOwner struct{}

func (asOwner) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+token)
	return http.DefaultTransport.RoundTrip(r)
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%.300q does not contain %q", got, want)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
