package metadata

import "slices"

// maxEras is how many controllers back a broker's directory can be placed.
const maxEras = 256

// An era is the changes that one controller made. Metadata that has been put back goes on in a new era,
// so it never passes for what it has forgotten, however many changes it counts.
type era struct {
	ID    int64 // random, and not 0
	After int64 // the changes that came before it
}

// Changes counts the commands that a broker or an administrator has caused. Unlike Version, it does
// not rise while a controller runs by itself.
func (m *Image) Changes() int64 { return m.changes }

// Era identifies the controller that made the last of the Changes. It is 0 if that is not known.
func (m *Image) Era() int64 { return m.eraOf(m.changes) }

func (m *Image) eraOf(change int64) int64 {
	for _, e := range slices.Backward(m.eras) {
		if e.After < change {
			return e.ID
		}
	}
	return 0
}

// Forgets reports whether an image that had these Changes and this Era is no part of this one's past.
func (m *Image) Forgets(changes, era int64) bool {
	own := m.eraOf(changes)
	return changes > m.changes || era != 0 && own != 0 && era != own
}

// beginEra drops the last one if nothing changed in it, so that elections alone use up no room.
func (d *draft) beginEra(id int64) {
	if id == 0 || d.Level() < SecondLevel {
		return
	}
	kept := d.eras
	if n := len(kept); n > 0 && kept[n-1].After == d.changes {
		kept = kept[:n-1]
	}
	d.eras = slices.Concat(kept[max(len(kept)+1-maxEras, 0):], []era{{ID: id, After: d.changes}})
}
