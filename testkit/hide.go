package testkit

func (s *sandbox) hideJSON(value []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.redactor.JSON(value)
}

// hidePattern is for a check's own text, which may quote any part of a request.
func (s *sandbox) hidePattern(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.studied < len(s.events); s.studied++ {
		if e := s.events[s.studied]; e.Input != "" {
			s.redactor.JSON([]byte(e.Input))
		}
	}
	return s.redactor.Words(s.redactor.Known(text))
}

// hideText is for text that is about to be cut, so it learns every secret first.
func (s *sandbox) hideText(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.events {
		s.redactor.JSON([]byte(e.Input))
		s.redactor.JSON([]byte(e.Output))
	}
	return s.redactor.Text(text)
}
