package gitexec

import "sync"

const (
	// minRoom and maxRoom bound one generation of a cache, roughly in bytes.
	minRoom, maxRoom = 1 << 20, 128 << 20
	// entryCost is what an entry takes besides its value.
	entryCost = 256
	// versions is how many of its largest values a generation has room for.
	versions = 8
)

// A cache holds facts about immutable objects, in two generations. What was not used for a whole
// generation is dropped. Its size follows that of the repository, and not how long it has been in use.
type cache[K comparable, V any] struct {
	mu           sync.Mutex
	young, old   map[K]sized[V]
	weight, room int
}

type sized[V any] struct {
	value V
	size  int
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.young[key]
	if !ok {
		if entry, ok = c.old[key]; ok {
			c.keep(key, entry)
		}
	}
	return entry.value, ok
}

func (c *cache[K, V]) put(key K, value V, size int) {
	c.reserve(versions * size)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keep(key, sized[V]{value, size})
}

// reserve makes room for values that are used together.
func (c *cache[K, V]) reserve(size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room = min(max(c.room, size, minRoom), maxRoom)
}

func (c *cache[K, V]) keep(key K, entry sized[V]) {
	if c.young == nil || c.weight > c.room {
		c.young, c.old, c.weight = map[K]sized[V]{}, c.young, 0
	}
	c.young[key] = entry
	c.weight += entry.size + entryCost
}
