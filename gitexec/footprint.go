package gitexec

import (
	"maps"
	"path"
)

// WatchWrites returns a function that reports whether all that has since been written in the copy
// would survive a Reset. A refreshed index does not count, and a copy that cannot be read gives false.
func (c *Copy) WatchWrites() (survives func() bool) {
	before, unread := c.footprint()
	return func() bool {
		after, err := c.footprint()
		return unread == nil && err == nil && maps.Equal(before, after)
	}
}

// footprint returns the stamp of each file that a Reset does not keep, and the name of each empty folder.
func (c *Copy) footprint() (map[string]stamp, error) {
	stamps := map[string]stamp{}
	return stamps, walk(c.Dir, "", func(name string, s stamp) (enter bool, _ error) {
		delete(stamps, path.Dir(name))
		switch {
		case name == ".git/index", c.kept(name), s.Mode.IsDir() && matchesAny(c.options.Keep, path.Base(name)):
			return false, nil
		case s.Mode.IsDir():
			stamps[name] = stamp{}
		default:
			stamps[name] = s
		}
		return s.Mode.IsDir(), nil
	})
}
