package main

type releaseCmd struct{}
