//go:build !crashpoint

package crashpoint

// Around marks the point before an effect, and returns a function that marks the point after it. The words name the effect.
func Around(...string) (after func()) { return func() {} }

// AroundCall is like Around, but adds the names of the calling functions to the name of the effect.
func AroundCall(...string) (after func()) { return func() {} }
