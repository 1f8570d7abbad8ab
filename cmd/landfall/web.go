package main

type webCmd struct{}
