package main

type retroCmd struct{}
