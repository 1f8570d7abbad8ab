package lanes

import (
	"context"

	"landfall/events"
)

func (j *job) retro(context.Context) ([]events.Event, error) { return later("no such job is offered") }
