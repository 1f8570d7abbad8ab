package log

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events/log/natsretry"
)

// Replication returns how many servers should hold the events, and the names of those that are down or behind.
func (l *Log) Replication(ctx context.Context) (replicas int, lagging []string, err error) {
	err = l.js.Do(ctx, natsretry.RequestTimeout, func(ctx context.Context) error {
		stream, err := l.js.Stream(ctx, l.streamName())
		if err != nil {
			return err
		}
		info := stream.CachedInfo()
		replicas = info.Config.Replicas
		if info.Cluster == nil {
			return nil
		}
		for _, peer := range info.Cluster.Replicas {
			if peer.Offline || !peer.Current {
				lagging = append(lagging, peer.Name)
			}
		}
		return nil
	})
	return replicas, lagging, errors.Wrap(err, "ask for the log's replicas")
}
