package gitexec

import "sync"

const (
	// minCapacity and maxCapacity bound the size of one generation of a cache, roughly in bytes.
	minCapacity, maxCapacity = 1 << 20, 128 << 20
	// entryCost is the memory that an entry takes in addition to its value.
	entryCost = 256
	// valuesPerGeneration is how many of the largest values seen so far fit in one generation.
	valuesPerGeneration = 8
)

// A cache holds values derived from immutable git objects. It has two generations: when the young one is full it
// becomes the old one, and entries that were not used for a whole generation are dropped. Its size therefore depends on
// the size of the repository, and not on how long the process has run.
type cache[K comparable, V any] struct {
	mu               sync.Mutex
	young, old       map[K]sized[V]
	weight, capacity int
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
		entry, ok = c.old[key]
		if ok {
			c.insert(key, entry)
		}
	}
	return entry.value, ok
}

func (c *cache[K, V]) put(key K, value V, size int) {
	c.reserve(valuesPerGeneration * size)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.insert(key, sized[V]{value, size})
}

// reserve raises the capacity to at least size, so that values that are used together do not evict each other.
func (c *cache[K, V]) reserve(size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.capacity = min(max(c.capacity, size, minCapacity), maxCapacity)
}

func (c *cache[K, V]) insert(key K, entry sized[V]) {
	if c.young == nil || c.weight > c.capacity {
		c.young, c.old, c.weight = map[K]sized[V]{}, c.young, 0
	}
	c.young[key] = entry
	c.weight += entry.size + entryCost
}
