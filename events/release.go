package events

func releaseEvents() []Data { return nil }
