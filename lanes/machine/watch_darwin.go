package machine

// watchOpens finds nothing, since macOS tells no unprivileged process that a file was opened.
func watchOpens(string, []string) (opened func() []string) { return func() []string { return nil } }
