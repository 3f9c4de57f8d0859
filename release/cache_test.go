package release

import (
	"strconv"
	"testing"
)

func TestTheCacheStaysWithinItsBoundAndSparesWhatIsBeingBuilt(t *testing.T) {
	var c programs
	building, _ := c.entry(programKey{id: "slow"})
	for i := range 100 {
		key := programKey{id: strconv.Itoa(i)}
		e, _ := c.entry(key)
		c.finish(key, e, labels{}, cacheBytes/8, true)
	}
	if e, _ := c.entry(programKey{id: "slow"}); e != building || len(c.entries) != 1+8 {
		t.Errorf("the cache has %d entries, want the unfinished one and 8 more", len(c.entries))
	}
}
