import KeystoreDatabase

/// Password guesses, counted by identifier whether or not anyone has it, so that a refusal tells nothing.
///
/// An address from which the user has signed in has a count of its own, so that strangers cannot delay them there.
extension Tables {
    static let throttleMemorySeconds: Int = 86_400
    private static let freeGuesses: Int = 5
    private static let longestDelaySeconds: Int = 900
    private static let familiarSeconds: Int = 30 * 86_400

    /// Counts a guess as wrong before it is tested, so that parallel ones gain nothing.
    func countGuess(at identifier: [UInt8]) throws {
        let row = try sql.rows(
            """
            INSERT INTO throttles VALUES (\(identifier), 0, \(now))
                ON CONFLICT (identifier) DO UPDATE SET failures = throttles.failures RETURNING failures, until
            """
        ).first.orDamaged()
        let failures = try row.integer(0).orDamaged()
        let until = try row.integer(1).orDamaged()
        guard failures < Self.freeGuesses || until <= now || until > latest + Self.longestDelaySeconds else {
            throw APIError(429, "There were too many wrong passwords. Wait, and try again.", retryAfter: until - now)
        }
        let doublings = min(failures + 1 - Self.freeGuesses, 10)
        // The second more makes up for the part of this one that has passed.
        let delay = doublings < 0 ? 0 : min(1 << doublings, Self.longestDelaySeconds) + 1
        try sql.execute(
            "UPDATE throttles SET failures = \(failures + 1), until = \(now + delay) WHERE identifier = \(identifier)")
    }

    /// `address` stands for an identifier and an address together.
    func markFamiliar(_ address: [UInt8]) throws {
        try sql.execute(
            """
            INSERT INTO familiar VALUES (\(address), \(now + Self.familiarSeconds))
                ON CONFLICT (address) DO UPDATE SET expires = excluded.expires
            """)
    }

    func isFamiliar(_ address: [UInt8]) throws -> Bool {
        try !sql.rows("SELECT 1 FROM familiar WHERE address = \(address) AND expires > \(now)").isEmpty
    }

    func forgetGuesses(at identifier: [UInt8]) throws {
        try sql.execute("DELETE FROM throttles WHERE identifier = \(identifier)")
    }
}
