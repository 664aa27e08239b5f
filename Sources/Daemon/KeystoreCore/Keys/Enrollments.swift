/// Finds out what a user has for approving uses.
struct Enrollments: Sendable {
    let users: Users
    let fingerprints: any FingerprintReader
    let polkit: any PolkitAuthority

    func enrollment(of owner: Owner, for methods: [Method]) throws -> Gate.Enrollment {
        var enrollment = Gate.Enrollment()
        guard let uid = owner.uid else { return enrollment }
        for method in methods {
            switch method {
            case .presence: break
            case .passcode: enrollment.hasPasscode = try users.passcode(of: uid) != nil
            case .fingerprint: enrollment.prints = fingerprints.digestOfPrints(of: uid)
            case .polkit: enrollment.polkitObstacle = methods.count == 1 ? polkit.obstacle(toAsking: uid) : nil
            }
        }
        return enrollment
    }
}
