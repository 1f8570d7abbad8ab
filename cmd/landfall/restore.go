package main

type restoreCmd struct{}
