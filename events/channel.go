package events

func channelEvents() []Data { return nil }
