// Package naming reads the names that apps give to their actions and fields,
// and makes names for models from them.
package naming

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// MaxLength is the longest name that every provider accepts.
const MaxLength = 64

// The Latin letters that have no accent to drop.
var spelled = strings.NewReplacer("ß", "ss", "æ", "ae", "œ", "oe", "ø", "o", "ł", "l", "đ", "d", "ð", "d", "þ", "th", "ı", "i")

// Words splits a name of any style into lower-case words without accents.
func Words(name string) []string {
	runes := slices.DeleteFunc([]rune(norm.NFKD.String(name)), func(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(unicode.Mn, r) })
	var words []string
	start := 0
	cut := func(end, next int) {
		if end > start {
			words = append(words, strings.ToLower(string(runes[start:end])))
		}
		start = next
	}
	for i, r := range runes {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			cut(i, i+1)
		} else if i > start && unicode.IsUpper(r) && (!unicode.IsUpper(runes[i-1]) || endsAcronym(runes[i+1:])) {
			cut(i, i)
		}
	}
	cut(len(runes), 0)
	return words
}

// endsAcronym tells the S of HTTPServer from the D of userIDs, by what follows it.
func endsAcronym(rest []rune) bool {
	if len(rest) == 0 || !unicode.IsLower(rest[0]) {
		return false
	}
	return rest[0] != 's' || len(rest) > 1 && unicode.IsLower(rest[1])
}

// Snake joins names in ASCII snake case. If that leaves nothing, or a digit in
// front, the result begins with fallback.
func Snake(fallback string, names ...string) string {
	text := spelled.Replace(strings.Join(Words(strings.Join(names, " ")), " "))
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r >= utf8.RuneSelf })
	if len(words) == 0 || words[0][0] <= '9' {
		words = slices.Insert(words, 0, fallback)
	}
	return clip(strings.Join(words, "_"), MaxLength)
}

func clip(name string, length int) string {
	return strings.TrimRight(name[:min(len(name), length)], "_")
}

// A Set hands out each name once.
type Set map[string]int

// Take returns the first of the names that is free, or else the last with a number.
func (s Set) Take(names ...string) string {
	for _, name := range names {
		if s[name] == 0 {
			s[name] = 1
			return name
		}
	}
	for stem := names[len(names)-1]; ; {
		s[stem]++
		suffix := "_" + strconv.Itoa(s[stem])
		if name := clip(stem, MaxLength-len(suffix)) + suffix; s[name] == 0 {
			s[name] = 1
			return name
		}
	}
}

// Deletes reports whether an action's name says that it deletes.
func Deletes(name string) bool {
	return slices.ContainsFunc(Words(name), func(w string) bool { return w == "delete" || w == "remove" })
}

// Phone reports whether a field's name says that it holds a phone number.
func Phone(name string) bool {
	words := Words(name)
	if n := len(words); n > 1 && slices.Contains([]string{"number", "no", "num", "e164"}, words[n-1]) {
		words = words[:n-1]
	}
	return len(words) > 0 && slices.Contains([]string{
		"phone", "phonenumber", "telephone", "tel", "mobile", "cellphone", "msisdn", "telefono", "telefon", "telefone",
	}, words[len(words)-1])
}

// Label returns a field's name as a person would read it out.
func Label(name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || r >= utf8.RuneSelf }) || name == strings.ToUpper(name) {
		return name
	}
	text := strings.Join(Words(name), " ")
	return strings.ToUpper(text[:1]) + text[1:]
}
