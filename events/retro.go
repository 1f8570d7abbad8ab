package events

func retroEvents() []Data { return nil }
