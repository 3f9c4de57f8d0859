// Package pattern measures regular expressions before they are compiled.
package pattern

import "regexp/syntax"

// Size returns about how many parts a pattern has once its repeats are
// expanded, which its length does not show: a{1000}. The time and the memory
// to compile it, and the time to match each byte, grow with that number.
func Size(text string) (int, error) {
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return 0, err
	}
	return size(tree), nil
}

func size(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += size(sub)
	}
	return n * max(re.Min, re.Max, 1)
}
