package main

type backupCmd struct{}
