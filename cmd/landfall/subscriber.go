package main

import (
	"cmp"
	"context"

	"landfall/internal/term"
)

type subscriberCmd struct{}

func (subscriberCmd) Run(ctx context.Context, a *app) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	sub, err := f.Subscription(ctx)
	if err != nil {
		return err
	}
	return printResult(a, sub, func() {
		for _, line := range [][2]string{
			{"NATS_URL", sub.URL}, {"NATS_USER", sub.User}, {"NATS_PASSWORD", cmp.Or(sub.Password, "$SUBSCRIBER_PASSWORD")},
			{"LANDFALL_STREAM", sub.Stream}, {"LANDFALL_SUBJECTS", "'" + sub.Subjects + "'"},
		} {
			a.out.Line(term.Normal, "export "+line[0]+"="+line[1])
		}
		if sub.Password == "" {
			a.notef("The password is the one that the cluster's configuration gives this user.")
		} else {
			a.notef("The server is up while a daemon runs. These credentials read a copy of the log, and cannot add to it.")
		}
	})
}
