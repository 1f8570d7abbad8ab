// Package simulation holds only tests. They drive the real fold, check and
// decide against a fake clock and a fake world, from a seed.
//
// To replay a failure, or to run more seeds:
//
//	go test ./projections/simulation -seed 1234 -v
//	go test ./projections/simulation -seeds 100000 -timeout 1h
package simulation
