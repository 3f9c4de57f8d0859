// Package netguard makes the HTTP client for URLs that a tenant chose.
package netguard

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"code.dny.dev/ssrf"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

const maxRedirects = 5

// Azure gives each machine's own platform service an address in public space.
var public = ssrf.New(ssrf.WithDeniedV4Prefixes(netip.MustParsePrefix("168.63.129.16/32")))

// A Policy lists the networks that may be reached besides the public internet.
type Policy []netip.Prefix

// Loopback allows the machine's own addresses.
func Loopback() Policy {
	return Policy{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
}

// Check fails with [agent.ErrForbidden] unless addr may be dialled.
func (p Policy) Check(addr netip.Addr) error {
	addr = addr.Unmap().WithZone("")
	// An IPv6-only network reaches IPv4 this way, so the address inside decides.
	if ssrf.IPv6NAT64Prefix.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if slices.ContainsFunc(p, func(n netip.Prefix) bool { return n.Contains(addr) }) || addr.IsValid() && public.SafeAddr(addr) == nil {
		return nil
	}
	return fmt.Errorf("%w: %s is not a public address, and the host does not allow its network", agent.ErrForbidden, addr)
}

// Client returns a client that checks each address as it dials, after the name
// was resolved. It ignores proxy settings, since a proxy would dial unchecked.
//
// It sends a write once: it neither resends it nor follows its redirect. A
// request that certainly did not leave fails with an [*agent.NotSentError].
func (p Policy) Client() *http.Client {
	dialer := &net.Dialer{Timeout: 30 * time.Second, Control: func(_, address string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return p.Check(to.Addr())
	}}
	return &http.Client{CheckRedirect: redirect, Transport: once{&http.Transport{
		DialContext:            dialer.DialContext,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        30 * time.Second,
		TLSHandshakeTimeout:    10 * time.Second,
		MaxResponseHeaderBytes: 256 << 10,
	}}}
}

// Trusted returns a client for URLs that the host chose. It dials any address,
// but treats redirects as [Policy.Client] does.
func Trusted() *http.Client { return &http.Client{CheckRedirect: redirect} }

// Reads reports whether requests with the method change nothing.
func Reads(method string) bool {
	return method == "" || method == http.MethodGet || method == http.MethodHead
}

// ParseURL reads the URL of a request. Its errors do not quote it.
func ParseURL(raw string) (*url.URL, error) {
	u, err := endpoint.Parse("the URL", raw)
	if err != nil {
		return nil, err
	}
	// No encoding keeps a server from taking such a value for a step up.
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		if name, _ := url.PathUnescape(segment); name == "." || name == ".." {
			return nil, fmt.Errorf(`%w: the URL's path has a segment "." or ".."`, agent.ErrInvalid)
		}
	}
	return u, nil
}

// Cause returns a client's error without the URL, whose query may hold a secret.
func Cause(err error) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		return u.Err
	}
	return err
}

// redirect follows reads only, and keeps their headers within their origin.
func redirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if !Reads(first.Method) {
		return http.ErrUseLastResponse
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	if next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
		next.Header = http.Header{"Accept": first.Header["Accept"]}
	}
	return nil
}

type once struct{ *http.Transport }

func (t once) RoundTrip(r *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	r = r.Clone(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	if !Reads(r.Method) {
		// net/http resends a request that it can rewind, or that has no body,
		// if it finds one of these headers under its canonical spelling.
		r.GetBody = nil
		for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
			if values, ok := r.Header[name]; ok {
				delete(r.Header, name)
				r.Header[strings.ToLower(name)] = values
			}
		}
	}
	resp, err := t.Transport.RoundTrip(r)
	if err != nil && !connected.Load() {
		err = &agent.NotSentError{Err: err}
	}
	return resp, err
}
