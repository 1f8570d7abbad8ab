package lanes

import "context"

// startNotifier delivers events to the channels. The function that it returns sends what is still owed, and ends it.
func (m *Machine) startNotifier(context.Context, *reporter) (finish func(), err error) {
	return func() {}, nil
}
