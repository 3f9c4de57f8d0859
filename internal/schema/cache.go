package schema

import "sync"

// cacheWeight bounds the schemas that stay compiled, by the bytes of their text
// and the size of their patterns.
const cacheWeight = 2 << 20

var compiled cache

type cache struct {
	mu      sync.RWMutex
	schemas map[string]*Schema
	weight  int
}

func (c *cache) get(raw []byte) *Schema {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.schemas[string(raw)]
}

func (c *cache) put(raw []byte, s *Schema) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.schemas == nil {
		c.schemas = map[string]*Schema{}
	}
	if c.schemas[string(raw)] != nil {
		return
	}
	for text, victim := range c.schemas { // in random order
		if c.weight+s.weight <= cacheWeight {
			break
		}
		delete(c.schemas, text)
		c.weight -= victim.weight
	}
	c.schemas[string(raw)] = s
	c.weight += s.weight
}
