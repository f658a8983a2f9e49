package catalog

const MaxPeek = maxPeek
