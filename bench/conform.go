package main

type conformCommand struct{}
