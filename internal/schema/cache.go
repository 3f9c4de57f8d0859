package schema

import "sync"

// cacheBytes bounds the source text of the schemas that stay compiled.
const cacheBytes = 2 << 20

var compiled cache

type cache struct {
	mu      sync.RWMutex
	schemas map[string]*Schema
	bytes   int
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
	for victim := range c.schemas { // in random order
		if c.bytes+len(raw) <= cacheBytes {
			break
		}
		delete(c.schemas, victim)
		c.bytes -= len(victim)
	}
	c.schemas[string(raw)] = s
	c.bytes += len(raw)
}
