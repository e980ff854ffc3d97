package settings

import "slices"

// Knows reports whether a name is one of Sluice's settings or of the program's own. It is for a program
// that gathers Overrides from a source that others share, such as the environment.
func (o *Options) Knows(name string) bool {
	_, inTable := parseKey(name)
	return inTable || isQuota(name) || slices.ContainsFunc(o.Own, func(own Setting) bool { return own.isNamed(name) })
}

func (d *Setting) isNamed(name string) bool {
	return d.Name == name || d.Alias != "" && d.Alias == name
}
