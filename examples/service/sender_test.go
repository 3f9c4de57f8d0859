package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
)

func TestTheSenderKnowsWhatMayHaveLeft(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Retry-After", "7")
		w.Header().Set("Location", "/200")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"ids": [%q]}`, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()

	for url, want := range map[string]string{
		server.URL + "/201":     "sent as [Bearer t]",
		server.URL + "/400":     "rejected",
		server.URL + "/429":     "not sent, retry in 7s",
		server.URL + "/500":     "unknown",
		server.URL + "/307":     "unknown",
		server.URL + "/hang-up": "unknown",
		untrusted.URL:           "not sent, retry in 0s",
	} {
		sender, err := newSender(url+"?key=hunter2", "t")
		if err != nil {
			t.Fatal(err)
		}
		ids, err := sender.Send(t.Context(), agent.Outgoing{Message: agent.Message{Conversation: "chat", Text: "hi"}})
		got := "unknown"
		switch notSent, ok := errors.AsType[*agent.NotSentError](err); {
		case err == nil:
			got = fmt.Sprint("sent as ", ids)
		case ok:
			got = fmt.Sprint("not sent, retry in ", notSent.RetryAfter)
		case errors.Is(err, agent.ErrRejected):
			got = "rejected"
		}
		if got != want || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: %s (%v), want %s", url, got, err, want)
		}
	}
}
