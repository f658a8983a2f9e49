package permission

// MatchCost is an upper estimate of the work of Matches, in units of one byte scanned.
func (s Set) MatchCost(scope string, fields Fields) int64 {
	const perPermission, perField = 8, 4
	combinations := int64(fields.Combinations())
	var cost int64
	// The permissions of a long list mostly test the same field.
	var measured string
	var meanLength int64
	for i := range s {
		cost += combinations
		if s[i].Scope != scope {
			continue
		}
		cost += combinations * perPermission
		for _, pattern := range s[i].Patterns {
			// Texts are compared many bytes at a time. Only the other patterns scan the value.
			cost += combinations * int64(perField*len(fields)+len(pattern.Text)/16)
			if pattern.Op == Exact {
				continue
			}
			if pattern.Field != measured {
				measured = pattern.Field
				meanLength = fields.meanLength(measured)
			}
			cost += combinations * meanLength
		}
		if cost > 1<<32 {
			break // No caller allows this much, and adding up the rest has a cost too.
		}
	}
	return cost
}

func (fields Fields) meanLength(name string) int64 {
	for _, f := range fields {
		if f.Name != name || len(f.Values) == 0 {
			continue
		}
		length := 0
		for _, v := range f.Values {
			length += len(v.Text)
		}
		return int64(length / len(f.Values))
	}
	return 0
}
