package main

type agentCmd struct{}
