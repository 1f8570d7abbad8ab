package main

type subscriberCmd struct{}
