package events

func planningEvents() []Data { return nil }
