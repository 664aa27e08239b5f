// Which keystore keys a folder may delete.
//
// A copy of a vault names the same keys as the original, so each key has one folder that owns it: the one in which it
// was made, or the one to which that was renamed. A backup that is restored in place owns what the original did. Any
// other folder may be a copy whose original is only out of sight, so it uses the keys and never deletes them.
//
// The folder that a key leaves learns nothing of it. So the new owner says so in the keystore, with a claim: an unused
// key that is named `ALIAS/PLACE`.
extension FactorKeys {
    func ownAliases(of file: VaultFile) throws -> [String] {
        let former = file.header.home.flatMap { $0.file == file.location.file ? $0.folder : nil }
        let places = try [folder, former ?? folder].map(Self.place)
        return try aliases(thatFilesGiveTo: file).filter { try claims(on: $0).allSatisfy(places.contains) }
    }

    private func aliases(thatFilesGiveTo file: VaultFile) throws -> [String] {
        let listed = try file.aliases().filter { Self.vault(of: $0) == file.header.id }
        guard let home = file.header.home else { return try listed.filter(belongsHere) }
        if home.folder == folder { return listed }
        let isRenamed = home.file == file.location.file
        let candidates = try Set(listed + namedAliases(of: file)).filter {
            try belongsHere($0) || (isRenamed && listed.contains($0))
        }
        do {
            // A vault that was set aside gives way to the backup that took its place.
            guard let other = try VaultFile(in: home.folder), other.location.file != file.location.file else {
                return candidates.sorted()
            }
            return try candidates.subtracting(other.aliases()).sorted()
        } catch {
            return try candidates.filter(belongsHere).sorted()
        }
    }

    /// Makes this folder the vault's home, and the owner of `aliases` alone. Call it inside `VaultFile.writing`.
    func takeOwnership(of aliases: [String], in file: VaultFile) throws {
        try Set(file.aliases()).subtracting(aliases).forEach(file.unlist)
        try aliases.forEach(file.list)
        try aliases.forEach(claim)
        if file.header.home != file.location { try file.change { $0.home = file.location } }
    }

    /// Notes a rename or a restore, so that later copies find their original. A copy is left as it is.
    func followMove(of file: VaultFile) throws {
        guard file.header.home != file.location else { return }
        let own = try ownAliases(of: file)
        guard try Set(file.aliases()).isSubset(of: own) else { return }
        try file.writing { try takeOwnership(of: own, in: file) }
    }

    /// Those of `all` that this folder owns for another vault, or from after the state that was restored here.
    func leftovers(among all: [String], besides file: VaultFile?) throws -> [String] {
        let known = try file.map { try $0.aliases() + namedAliases(of: $0) } ?? []
        return try all.filter { try belongsHere($0) && !known.contains($0) }
    }

    /// The places that have claimed a key. There are two only while one takes over from the other.
    func claims(on alias: String) throws -> [String] {
        try keystore.listKeys(prefix: alias + "/", limit: 4).keys.map { String($0.alias.dropFirst(alias.count + 1)) }
    }

    private func claim(_ alias: String) throws {
        let here = try Self.place(of: folder)
        let earlier = try claims(on: alias)
        if try !wasMadeHere(alias), !earlier.contains(here) {
            try keystore.createKey("\(alias)/\(here)", .aes256, policy: Policy(accessibility: .whenUnlocked))
        }
        for place in earlier where place != here { try deleteIfPresent("\(alias)/\(place)") }
    }

    private func belongsHere(_ alias: String) throws -> Bool {
        let claims = try claims(on: alias)
        return try claims.isEmpty ? wasMadeHere(alias) : claims == [Self.place(of: folder)]
    }

    private func wasMadeHere(_ alias: String) throws -> Bool {
        try alias.hasPrefix("\(Self.prefix)\(Self.place(of: folder))/")
    }

    /// A damaged wrapper must not stand in the way of a logout.
    private func namedAliases(of file: VaultFile) -> [String] {
        Factor.allCases.compactMap { try? file.wrapper(of: $0)?.alias }.filter { Self.vault(of: $0) == file.header.id }
    }
}
