package token

// Algorithms are those that a JWT or a DPoP proof may be signed with, as a
// challenge lists them. None has a shared secret.
const Algorithms = "ES256 ES384 ES512 EdDSA PS256 PS384 PS512 RS256 RS384 RS512"
