package shape

import (
	"fmt"
	"slices"
	"strings"
)

// A Selection is a tree of paths. Nil selects everything.
type Selection struct {
	whole bool // a path ends here
	next  map[string]*Selection
}

var brackets = strings.NewReplacer("[]", ".*", "[", ".", "]", "")

// Select parses paths such as owner.name, items[0].title or items[].title.
// A name applies to each item of a list, so the last is also items.title.
func Select(paths []string) (*Selection, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	root := &Selection{}
	for _, path := range paths {
		steps := strings.Split(strings.TrimPrefix(brackets.Replace(strings.TrimPrefix(strings.TrimSpace(path), "$.")), "."), ".")
		if slices.Contains(steps, "") || len(steps) > maxDepth || strings.Count(path, "[") != strings.Count(path, "]") {
			return nil, fmt.Errorf("%.80q is not a path; write it like items[].title, with at most %d steps", path, maxDepth)
		}
		s := root
		for _, step := range steps {
			if s.next == nil {
				s.next = map[string]*Selection{}
			}
			if s.next[step] == nil {
				s.next[step] = &Selection{}
			}
			s = s.next[step]
		}
		s.whole = true
	}
	return root, nil
}

// A scope is what the paths say about one value.
type scope struct {
	all   bool         // it is selected, or lies inside something that is
	named bool         // a path ends at it
	below []*Selection // paths that lead through it
}

func (s scope) wanted() bool { return s.all || len(s.below) > 0 }

// enter returns the scope of a member, or of an item if step is an index.
func (s scope) enter(step string, item bool) scope {
	in := scope{all: s.all, named: item && s.named}
	for _, at := range s.below {
		for _, next := range [...]*Selection{at.next[step], at.next["*"]} {
			if next == nil {
				continue
			}
			in.all, in.named = in.all || next.whole, in.named || next.whole
			if next.next != nil && !slices.Contains(in.below, next) {
				in.below = append(in.below, next)
			}
		}
		if item && at.hasNames() && !slices.Contains(in.below, at) {
			in.below = append(in.below, at)
		}
	}
	return in
}

func (s *Selection) hasNames() bool {
	for step := range s.next {
		if strings.Trim(step, "0123456789*") != "" {
			return true
		}
	}
	return false
}
