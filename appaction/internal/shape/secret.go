package shape

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/appaction/internal/naming"
)

const (
	removed = "[removed]"

	// lookahead is how far past a cut Scrub reads, to know a secret that straddles it.
	lookahead = 256
)

func set(words string) map[string]bool {
	s := map[string]bool{}
	for w := range strings.FieldsSeq(words) {
		s[w] = true
	}
	return s
}

var (
	secretWords = set(`password passwords passwd pwd passphrase passcode secret secrets token tokens credential credentials
		authorization cookie cookies jwt otp pin cvv cvc bearer sig signature apikey privatekey sessionid`)
	keyKinds = set(`api access private secret signing encryption license licence auth session client master app consumer subscription`)
	// A name that ends in one of these is about a secret without being one.
	aboutWords = set(`type name count at expires expiry scanning`)

	vendorToken = regexp.MustCompile(`^(?:[sr]k[-_][\w-]{12}|whsec_\w{8}|gh[pousr]_\w{8}|github_pat_|glpat-|xox[a-z]-|xapp-|(?:AKIA|ASIA)[0-9A-Z]{16}|` +
		`AIza[\w-]{16}|ya29\.|GOCSPX-|eyJ[\w-]{6,}\.|SG\.[\w-]{16}|(?:npm|hf|ntn|secret|shpat)_[0-9A-Za-z]{20})`)
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)`)
	userInfo   = regexp.MustCompile(`^://([^\s/]+)@`)
	// What follows a name: an assignment, then a quoted or a bare value.
	assigned = regexp.MustCompile(`^\\*["']?(?:\s*[:=]>?\s*|\s+is:?\s+|>)(?:\\*"([^"]*)|'([^']*)|((?i:(?:bearer|basic|token)\s+)?[^\s<]+))`)
	bearer   = regexp.MustCompile(`^\s+([\w.~+/=-]{8,})`)
)

// secretName reports whether a name's words announce a secret.
func secretName(words []string) bool {
	if len(words) == 0 || aboutWords[words[len(words)-1]] {
		return false
	}
	if len(words) == 1 && (words[0] == "pass" || words[0] == "auth") { // but not a boarding pass
		return true
	}
	for i, w := range words {
		if secretWords[w] || i > 0 && (w == "key" || w == "keys") && keyKinds[words[i-1]] ||
			strings.HasSuffix(w, "password") || strings.HasSuffix(w, "secret") || strings.HasSuffix(w, "token") {
			return true
		}
	}
	return false
}

// Scrub returns text as valid UTF-8 of at most limit characters, without what
// looks like a secret, and reports whether it cut the end off.
func Scrub(text string, limit int) (_ string, cut bool) { return scrub(text, limit, true) }

// scrub is Scrub. If opaque is false, looking random does not make a word a secret.
func scrub(text string, limit int, opaque bool) (_ string, cut bool) {
	end := len(head(text, limit))
	var b strings.Builder
	at := 0
	for _, s := range secrets(text[:min(len(text), end+lookahead)], opaque) {
		if s.start >= end {
			break
		}
		if s.start >= at {
			b.WriteString(text[at:s.start])
			b.WriteString(removed)
		}
		at = max(at, s.end)
	}
	b.WriteString(text[min(at, end):end])
	out := strings.ToValidUTF8(b.String(), "\uFFFD")
	if end < len(text) || utf8.RuneCountInString(out) > limit {
		return head(out, limit-1) + "…", true
	}
	return out, false
}

// head returns the first n characters of text.
func head(text string, n int) string {
	for i := range text {
		if n--; n < 0 {
			return text[:i]
		}
	}
	return text
}

type span struct{ start, end int }

// secrets returns the parts of text to remove, by their start. They may overlap.
func secrets(text string, opaque bool) []span {
	var found []span
	follows := func(re *regexp.Regexp, at int) {
		m := re.FindStringSubmatchIndex(text[at:])
		for i := 2; i < len(m); i += 2 {
			if m[i] < m[i+1] {
				found = append(found, span{at + m[i], at + m[i+1]})
			}
		}
	}
	if strings.Contains(text, "PRIVATE KEY") {
		for _, m := range privateKey.FindAllStringIndex(text, -1) {
			found = append(found, span{m[0], m[1]})
		}
	}
	previous := ""
	for start := 0; start < len(text); start++ {
		end := start + run(text[start:], "_-.+")
		if end == start {
			continue
		}
		word, rest := text[start:end], text[end:]
		switch {
		case hasVendorToken(word) || opaque && random(word):
			// Base64 goes on past a slash, in pieces too short to tell by themselves.
			from := start
			for from > 0 && inWord(text[from-1], "+/") {
				from--
			}
			if slash := strings.IndexByte(text[from:start], '/'); slash >= 0 && from > 0 && inWord(text[from-1], "_-.") {
				from += slash + 1 // that was the end of a name in a link
			}
			end += run(rest, "_-.+/=")
			found = append(found, span{from, end})
		case strings.HasPrefix(rest, "://"):
			follows(userInfo, end)
		case strings.EqualFold(word, "bearer") || word == "Basic" && random(strings.TrimLeft(head(rest, 24), " ")):
			follows(bearer, end)
			follows(assigned, end)
		case assigns(rest):
			// The word before completes a name such as "API key".
			if words := naming.Words(word); secretName(words) || len(words) == 1 && words[0] == "key" && keyKinds[strings.ToLower(previous)] {
				follows(assigned, end)
			}
		}
		previous, start = word, end
	}
	slices.SortStableFunc(found, func(a, b span) int { return a.start - b.start })
	return found
}

// assigns cheaply rules out most of what assigned would not match.
func assigns(rest string) bool {
	next := strings.TrimLeft(rest, "\\\"' \t\r\n")
	return next != "" && strings.IndexByte(":=>", next[0]) >= 0 || strings.HasPrefix(next, "is")
}

func inWord(c byte, extra string) bool { return class(c) != 0 || strings.IndexByte(extra, c) >= 0 }

// run returns the length of the word that text starts with.
func run(text, extra string) int {
	n := 0
	for n < len(text) && inWord(text[n], extra) {
		n++
	}
	return n
}

func hasVendorToken(word string) bool {
	for len(word) >= 12 {
		if strings.IndexByte("srwgxAyGeSnh", word[0]) >= 0 && vendorToken.MatchString(word) {
			return true
		}
		i := strings.IndexAny(word, "_-.+")
		if i < 0 {
			break
		}
		word = word[i+1:]
	}
	return false
}

const (
	lower = 1 << iota
	upper
	digit
)

func class(c byte) int {
	switch {
	case 'a' <= c && c <= 'z':
		return lower
	case 'A' <= c && c <= 'Z':
		return upper
	case '0' <= c && c <= '9':
		return digit
	}
	return 0
}

// random reports whether a word looks generated: it is long, and switches
// between small letters, capitals and digits far more often than names do.
func random(word string) bool {
	if len(word) < 20 {
		return false
	}
	seen, switches, unbroken := 0, 0, 0
	for i := range len(word) {
		c := class(word[i])
		if c == 0 {
			unbroken = 0
			continue
		}
		if unbroken > 0 && c != class(word[i-1]) {
			switches++
		}
		seen |= c
		if unbroken++; unbroken >= 32 && seen&digit != 0 && switches >= 4 {
			return true
		}
	}
	return seen == lower|upper|digit && switches*3 >= len(word) || seen == lower|upper && switches*2 >= len(word)
}
