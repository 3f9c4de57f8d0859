package appaction_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/sheets"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

func TestHowAnActionsErrorEnds(t *testing.T) {
	const again, failed = appaction.StatusTryAgain, appaction.StatusFailed
	for _, c := range []struct {
		err         error // nil panics
		write, read appaction.Status
	}{
		{errors.New("no such car"), failed, failed},
		{agent.ErrHeld, failed, failed},
		{&agent.NotSentError{}, again, again},
		{context.DeadlineExceeded, unknown, again},
		{context.Canceled, unknown, again},
		{io.ErrUnexpectedEOF, unknown, again},
		{&net.OpError{Op: "write", Err: errors.New("broken pipe")}, unknown, again},
		{agent.ErrUnknown, unknown, again},
		{nil, unknown, failed},
	} {
		r := newRig(t, appaction.Config{})
		if r.fail(c.err); c.err == nil {
			r.answer = func(context.Context, appaction.Connection) (json.RawMessage, error) { panic("oops") }
		}
		r.call(r.direct(), plateA, c.write)
		r.call(r.create(appaction.Spec{Action: "find"}), plateA, c.read)
		for _, run := range r.runs(appaction.RunFilter{}) {
			if run.Error == "" || run.Status != failed && (run.Status != c.write || run.Kind != appaction.Write) {
				t.Errorf("after %v the log has %+v", c.err, run)
			}
		}
	}
}

func TestTheTimeoutBoundsARun(t *testing.T) {
	r := newRig(t, appaction.Config{Timeout: time.Millisecond})
	r.answer = func(ctx context.Context, _ appaction.Connection) (json.RawMessage, error) {
		<-ctx.Done()
		return nil, errors.New("a client's own word for it")
	}
	holds(t, r.call(r.direct(), plateA, unknown).Message, "team will check")
}

func TestAnUnknownRefusesTheSameValuesForADay(t *testing.T) {
	onEachStore(t, func(t *testing.T, r *rig) {
		tool := r.create(appaction.Spec{Fields: []appaction.FieldSetting{appaction.Fixed("note", "at {{current_time}}")}})
		r.fail(context.DeadlineExceeded)
		r.confirm(tool, plateA, unknown)
		r.pass(day - time.Second)
		ringsBack, neighbour := onCall, onCall
		ringsBack.Conversation = "second call"
		neighbour.Conversation, neighbour.Contact.Phone = "third call", "+1"
		r.call(tool, plateA, unknown)
		r.callAs(ringsBack, tool, plateA, unknown)
		r.callAs(neighbour, tool, plateA, asked)
		r.call(tool, plateB, asked)
		r.pass(time.Second)
		r.call(tool, plateA, asked)

		r.pass(90 * day) // far past the retention
		run := r.runs(appaction.RunFilter{Unresolved: true})[0]
		equal(t, r.notices, []agent.Notice{{ID: run.ID, Ref: onCall.Ref, Kind: agent.NoticeUnknown, At: run.StartedAt, Subject: run.ID, Reason: "apps/shop/book"}})
		equal(t, len(r.sent()), 1)
	})
}

func TestAPersonResolvesAnUnknown(t *testing.T) {
	r := newRig(t, appaction.Config{})
	tool := r.direct()
	r.fail(context.DeadlineExceeded)
	r.call(tool, plateA, unknown)
	r.answer = nil
	id := r.runs(appaction.RunFilter{Unresolved: true})[0].ID
	refuses(t, errOf(r.ResolveUnknown(as(agent.Automation, appaction.ScopeWriteTools, appaction.ScopeWriteActions), tenant, id, false)), agent.ErrForbidden)
	refuses(t, errOf(r.ResolveUnknown(owner, "rival", id, false)), agent.ErrNotFound)
	equal(t, must(r.ResolveUnknown(owner, tenant, id, false))(t).Resolution, &appaction.Resolution{By: "ann", At: monday})
	refuses(t, errOf(r.ResolveUnknown(owner, tenant, id, true)), agent.ErrConflict)
	equal(t, r.runs(appaction.RunFilter{Unresolved: true}), nil)
	r.call(tool, plateA, done)
}

func TestALateAnswerReplacesAnUnknown(t *testing.T) {
	r := newRig(t, appaction.Config{})
	tool := r.direct()
	r.answer = func(context.Context, appaction.Connection) (json.RawMessage, error) {
		r.answer = nil
		r.call(tool, plateA, appaction.StatusDuplicate)
		r.clock.Advance(time.Minute) // and no worker runs
		r.call(tool, plateA, unknown)
		return nil, nil
	}
	r.call(tool, plateA, done)
	equal(t, r.runs(appaction.RunFilter{Unresolved: true}), nil)
	r.call(tool, plateA, done)
}

func TestTheRunLogKeepsNoSecretAndExpires(t *testing.T) {
	r := newRig(t, appaction.Config{Retention: 5 * day})
	tool := r.create(appaction.Spec{Fields: []appaction.FieldSetting{appaction.AI("note", "")}})
	r.pass(2 * day)
	before := r.records()
	r.fail(errors.New("refused: token=hunter2"))
	result := r.confirm(tool, `{"plate":"A","note":"password: hunter2"}`, appaction.StatusFailed)
	if all := result.Text() + strings.Join(r.records(), "\n"); strings.Contains(all, "hunter2") {
		t.Errorf("the secret is in %s", all)
	}
	run := r.runs(appaction.RunFilter{Tool: tool})[0]
	equal(t, run, appaction.Run{ID: run.ID, Ref: onCall.Ref, Tool: tool, Action: "apps/shop/book", Kind: appaction.Write, Channel: agent.ChannelCall,
		Input: json.RawMessage(`{"note":"password: [removed]","phone":"` + phone + `","plate":"A"}`), Status: appaction.StatusFailed,
		Error: "refused: token=[removed]", StartedAt: monday.Add(2*day + 4*time.Second), DurationMS: run.DurationMS})
	r.pass(5*day - time.Second)
	r.logged(appaction.StatusFailed)
	r.pass(time.Second)
	equal(t, r.records(), before)
}

// sheetsRig is a process on a SQLite file, whose app is Google Sheets at url.
func sheetsRig(t *testing.T, path, url string, now time.Time) *rig {
	s := must(sqlite.Open(t.Context(), path, sqlite.Options{Clock: clock.NewManual(now)}))(t)
	t.Cleanup(func() { ok(t, s.Close()) })
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	app := must(sheets.New(sheets.Config{BaseURL: url, Client: appaction.OneClient(client)}))(t)
	return rigOn(t, s, appaction.Config{Apps: []appaction.App{app}})
}

// The child process confirms a write, and is killed once the app has the request.
func TestAKilledProcessLeavesAnUnknownAndNoSecondWrite(t *testing.T) {
	if job := strings.Split(os.Getenv("APPACTION_CHILD"), "\n"); len(job) == 4 {
		r := sheetsRig(t, job[1], job[2], monday)
		if job[0] == "call" {
			r.confirm(job[3], plateA, done)
		} else {
			c := newChat(r, agent.ChannelMessaging, job[3])
			c.say("", asked)
			c.say("", done)
		}
		return
	}
	for _, mode := range []string{"call", "turn"} {
		t.Run(mode, func(t *testing.T) {
			var writes atomic.Int32
			received := make(chan struct{}, 10)
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
				_, _ = io.Copy(io.Discard, req.Body)
				if received <- struct{}{}; writes.Add(1) == 1 {
					<-req.Context().Done()
				}
			}))
			defer server.Close()
			path := filepath.Join(t.TempDir(), "garage.db")
			r := sheetsRig(t, path, server.URL, monday)
			connection := must(r.CreateConnection(owner, tenant, appaction.Connection{App: sheets.App}))(t)
			tool := must(r.CreateTool(owner, tenant, appaction.Spec{Connection: connection.ID, Action: sheets.AddRow,
				Fields: fields(t, `[{"key":"spreadsheet_id","value":"s"},{"key":"row","columns":[{"key":"Plate"}]}]`)}))(t).ID

			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestAKilledProcess")
			child.Env = append(os.Environ(), "APPACTION_CHILD="+strings.Join([]string{mode, path, server.URL, tool}, "\n"))
			ok(t, child.Start())
			exited := make(chan error, 1)
			go func() { exited <- child.Wait() }()
			select {
			case <-received:
				ok(t, child.Process.Kill())
				if <-exited == nil {
					t.Fatal("the child was not killed")
				}
			case err := <-exited:
				t.Fatalf("the child ended before its write: %v", err)
			}

			r.logged(appaction.StatusRunning)
			if mode == "call" {
				r.pass(10 * time.Second)
				r.call(tool, plateA, appaction.StatusDuplicate)
				r.pass(time.Minute)
				r.call(tool, plateA, unknown)
			} else {
				c := newChat(r, agent.ChannelMessaging, tool)
				c.messages = 2
				c.expect(2*time.Minute, unknown)
				c.say("", unknown)
			}
			r.logged(unknown)
			equal(t, []int{int(writes.Load()), len(r.notices)}, []int{1, 1})
		})
	}
}
