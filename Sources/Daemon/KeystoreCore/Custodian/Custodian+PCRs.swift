import KeystoreAPI
import SecretMemory
import TPMStructures

/// Keys that are bound to the boot state.
extension Custodian {
    func checkWorthBinding(to pcrs: [Int], _ turn: Turn) throws {
        let selection = PCRSelection(pcrs)
        guard try selection.identifiesSystem(by: chip?.readPCRs(selection, turn) ?? []) else {
            throw KeystoreError.unsupported(
                what: "a key that is bound only to PCRs which anyone can reset (16 and 23), or into which nothing was "
                    + "measured; add one that the firmware extends, such as 7 (`tpm2_pcrread sha256` shows them)")
        }
    }

    /// Nil for a key without PCRs, and for one whose values are not known before its gates are passed.
    func havePCRsChanged(of key: KeyRecord, _ turn: Turn) throws -> Bool? {
        guard let selection = key.facts.policy.pcrs.map(PCRSelection.init), let chip,
            let policy = withPCRPolicy(key).facts.pcrPolicy
        else { return nil }
        return try PolicyDigest(boundTo: selection, values: chip.readPCRs(selection, turn)).bytes != policy
    }

    /// Fills in `pcrPolicy` for a key from format 1, if its secret opens without asking anyone.
    func withPCRPolicy(_ key: KeyRecord) -> KeyRecord {
        guard key.facts.lacksPCRPolicy, key.facts.pin == nil,
            let secret = try? removeOuterLayers(of: key, passcodeKey: nil)
        else { return key }
        return recordPCRPolicy(of: key, from: secret)
    }

    @discardableResult
    func recordPCRPolicy(of key: KeyRecord, from secret: SecretBytes) -> KeyRecord {
        var known = key
        known.facts.pcrPolicy = try? chip?.pcrPolicy(of: secret)
        // On a full disk it is read from the secret again next time.
        try? store.change(key) { $0.facts.pcrPolicy = known.facts.pcrPolicy }
        return known
    }
}

extension KeyFacts {
    var lacksPCRPolicy: Bool { policy.pcrs != nil && pcrPolicy == nil }

    /// Whether the PCRs are known to hold against root. Format 1 also took those that do not.
    var pcrsProtect: Bool {
        if hasMeasuredPCRs { return true }
        let selection = PCRSelection(policy.pcrs ?? [])
        guard let pcrPolicy, !selection.hasResettable else { return false }
        return (try? PolicyDigest(boundTo: selection, values: selection.initialValues))?.bytes != pcrPolicy
    }
}
