//go:build !crashpoint

package crashpoint

// Around is the point before an effect, and returns the point after it. The words name the effect.
func Around(...string) (after func()) { return func() {} }

// AroundCall is Around for an effect that is also named by the functions that asked for it.
func AroundCall(...string) (after func()) { return func() {} }
