package lanes

import (
	"context"

	"landfall/events"
)

func (j *job) plan(context.Context) ([]events.Event, error) { return later("no such job is offered") }
