// Subscriber prints each escalation once, also those raised while it was away.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func main() {
	nc, err := nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1),
		nats.UserInfo(os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD")))
	check(err)
	js, err := jetstream.New(nc)
	check(err)
	consumer, err := js.CreateOrUpdateConsumer(context.Background(), os.Getenv("LANDFALL_STREAM"), jetstream.ConsumerConfig{
		Durable:       "pager",
		FilterSubject: strings.Replace(os.Getenv("LANDFALL_SUBJECTS"), "*", "escalate", 1),
	})
	check(err)
	_, err = consumer.Consume(func(msg jetstream.Msg) {
		var event struct {
			Story string
			Data  struct{ Message string }
		}
		check(json.Unmarshal(msg.Data(), &event))
		fmt.Printf("%s: %s\n", event.Story, event.Data.Message)
		check(msg.Ack())
	})
	check(err)
	select {}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
