import SSHWire

/// A host key, with all that can say which host it is.
struct NamedHost {
    let known: KnownHost
    let hints: HostHints

    /// For a prompt. Of several names, it is the one that the client was given.
    var name: SSHPurpose.Name? {
        guard known.isListed else { return nil }
        for name in hints.names(and: known.writtenNames) where known.isNamed(name, byPattern: false) {
            if let plain = SSHPurpose.Name(name) { return plain }
        }
        return nil
    }

    func isAmong(_ hosts: HostList) -> Bool {
        known.isListed
            && (hosts.patterns.contains { known.isNamed($0, byPattern: true) }
                || hosts.patterns.contains(where: SSHText.isPattern)
                    && hints.names(and: known.writtenNames).contains {
                        hosts.includes($0) && known.isNamed($0, byPattern: true)
                    })
    }
}
