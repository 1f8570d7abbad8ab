package main

type gcCmd struct{}
