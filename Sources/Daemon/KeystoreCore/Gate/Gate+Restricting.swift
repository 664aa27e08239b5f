import KeystoreAPI
import KeystoreJSON

/// How a policy may change: never so that it allows a use which it refuses now.
extension Gate {
    /// `present`, with each of `changes` in place of the restriction of its name. All restrictions must hold, so adding
    /// one allows nothing new.
    static func restricting(_ present: Restrictions, by changes: Restrictions) throws(KeystoreError) -> Restrictions {
        var stricter: [Restriction] = []
        for new in changes.all {
            let old = present.all.first { $0.name == new.name }
            if let old {
                guard isAsStrict(new, as: old) else {
                    throw .invalidParameter(parameter: "policy.\(new.name.rawValue)", reason: rule(forReplacing: old))
                }
                if isAsStrict(old, as: new) { continue }
            }
            switch new {
            case .pcrs:
                throw .unsupported(
                    what: "adding PCRs to a key, since the TPM fixes them as it makes one; make a new key")
            case .notBefore, .notAfter, .maxUses, .lease, .accessibility, .pinAttempts, .authentication:
                stricter.append(new)
            }
        }
        return Restrictions(stricter + present.all)
    }

    /// The digest of the prints that a record has under its new `methods`. A finger that has been lost never returns.
    static func prints(of record: GatedRecord, restrictedTo methods: [Method], enrolled: [UInt8]?) throws(KeystoreError)
        -> [UInt8]?
    {
        guard methods.contains(where: { rules(of: $0).takesFinger }) else { return nil }
        guard !record.restrictions.methods.isEmpty else { return enrolled }
        let lost = lostMethods(of: record, given: judgePrints(of: record, present: enrolled))
        guard !methods.allSatisfy(lost.contains) else {
            throw .invalidParameter(
                parameter: "policy.authentication.methods",
                reason: "must keep a method that works; this key lost its fingerprints when they changed")
        }
        return lost.isEmpty ? record.facts.prints : nil
    }

    /// Whether `one` refuses every use that `other` refuses.
    private static func isAsStrict(_ one: Restriction, as other: Restriction) -> Bool {
        let other = Restrictions([other])
        return switch one {
        case .notBefore(let time): time >= other.notBefore ?? .max
        case .notAfter(let time): time <= other.notAfter ?? .min
        case .maxUses(let count): count <= other.maxUses ?? 0
        case .pinAttempts(let count): count <= other.pinAttempts ?? 0
        case .lease(let terms):
            other.lease.map { $0.issuer == terms.issuer && $0.subject.isIdentical(to: terms.subject) } ?? false
        case .pcrs(let numbers): other.pcrs.map(Set(numbers).isSuperset) ?? false
        case .accessibility(let access): isAsStrict(access, as: other.accessClass)
        // No method stands in for another: each works in lock states, or for people, that another does not.
        case .authentication(let methods, let seconds):
            Set(methods).isSubset(of: other.methods) && seconds <= other.validSeconds
        }
    }

    static func isAsStrict(_ one: AccessClass, as other: AccessClass) -> Bool {
        LockState.allCases.allSatisfy { isOpen(other, while: $0) || !isOpen(one, while: $0) }
    }

    private static func rule(forReplacing old: Restriction) -> String {
        let rule =
            switch old {
            case .notBefore: "no earlier than it is now"
            case .notAfter: "no later than it is now"
            case .maxUses(let count), .pinAttempts(let count): "at most \(count)"
            case .lease: "the terms that the key has"
            case .pcrs: "the PCRs that the key has"
            case .accessibility(let access): "\(access) or stricter"
            case .authentication(let methods, let seconds):
                "limited to the key's methods (\(methods.map(\.rawValue).joined(separator: ", "))) and to at most \(seconds) seconds"
            }
        return "must be \(rule), since a policy is never made looser"
    }
}
