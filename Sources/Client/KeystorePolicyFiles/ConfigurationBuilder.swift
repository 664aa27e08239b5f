import KeystoreText

/// A configuration that is being read. It goes on after a fault, so that one run shows them all.
struct ConfigurationBuilder {
    /// Sections of one name add up, across files too.
    private struct App {
        let name: String
        let place: Place
        var matches: [MatchKey: AppRule.Match] = [:]
        var requirements: Requirements = Requirements()
        /// A setting in it was refused. That fault is enough: what seems to be missing may be on that line.
        var isFaulty: Bool = false
    }

    private enum Section {
        case none, keystore
        case app(index: Int)
        /// Its heading was refused, so nothing can be said of its settings.
        case faulty
    }

    var faults: [PolicyFault] = []
    private var configuration: Configuration = Configuration()
    private var apps: [App] = []
    /// Where each of `apps` is, by its name in lower case.
    private var indices: [String: Int] = [:]
    /// The section that has claimed each set of callers and each owner.
    private var claims: [AppRule.Match: String] = [:]

    mutating func read(_ lines: [String], from file: String) {
        var section: Section = .none
        for (offset, text) in lines.enumerated() {
            let place = Place(file: file, line: offset + 1)
            if INILine.opensSection(text) { section = .faulty }
            do {
                switch try INILine(text) {
                case .blank: break
                case .section(let heading): section = try open(heading, at: place)
                case .setting(let key, let value): try set(key, to: value, in: section)
                }
            } catch {
                faults.append(error.at(place))
                if case .app(let index) = section { apps[index].isFaulty = true }
            }
        }
    }

    mutating func finish() throws(PolicyError) -> Configuration {
        for app in apps where !app.isFaulty {
            do {
                configuration.apps.append(try rule(from: app))
            } catch {
                faults.append(error.at(app.place))
            }
        }
        guard faults.isEmpty else { throw PolicyError(faults: faults) }
        return configuration
    }

    private mutating func open(_ heading: String, at place: Place) throws(UnplacedFault) -> Section {
        let words = heading.split(whereSeparator: \.isWhitespace).map(String.init)
        if words.map({ $0.lowercased() }) == ["keystore"] { return .keystore }
        guard words.first?.lowercased() == "app" else {
            let guess = suggestion(for: words.first ?? "", among: ["Keystore", "App"])
            throw UnplacedFault(
                "[\(heading)] is not a section", (guess.map { $0 + " " } ?? "") + "Write [Keystore] or [App NAME].")
        }
        guard words.count == 2, let name = words.last, name.consists(ofAlphanumericsAnd: "._-") else {
            throw UnplacedFault(
                "[\(heading)] needs one name, of letters, digits, dots, dashes and underscores",
                "Write it like [App web].")
        }
        if let index = indices[name.lowercased()] { return .app(index: index) }
        indices[name.lowercased()] = apps.count
        apps.append(App(name: name, place: place))
        return .app(index: apps.count - 1)
    }

    private mutating func set(_ key: String, to text: String, in section: Section) throws(UnplacedFault) {
        switch section {
        case .faulty:
            return
        case .none:
            throw UnplacedFault("\(key)= is outside a section", "Put [Keystore] or [App NAME] on a line above it.")
        case .keystore:
            if let known = DaemonKey(typed: key) { return try known.set(text, in: &configuration) }
            if let known = RequirementKey(typed: key) {
                return try known.set(text, in: &configuration.requirements)
            }
            throw unknown(key, among: DaemonKey.names, home: MatchKey(typed: key).map { _ in "[App NAME]" })
        case .app(let index):
            if let known = MatchKey(typed: key) {
                apps[index].matches[known] = try known.match(text)
                return
            }
            if let known = RequirementKey(typed: key) {
                return try known.set(text, in: &apps[index].requirements)
            }
            throw unknown(key, among: MatchKey.names, home: DaemonKey(typed: key).map { _ in "[Keystore]" })
        }
    }

    private func unknown(_ key: String, among own: [String], home: String?) -> UnplacedFault {
        if let home { return UnplacedFault("\(key)= does not belong in this section", "Move it to \(home).") }
        let names = own + RequirementKey.names
        return UnplacedFault(
            "\(key)= is not a setting",
            suggestion(for: key, among: names) ?? "This section takes \(names.joined(separator: ", ")).")
    }

    private mutating func rule(from app: App) throws(UnplacedFault) -> AppRule {
        guard let match = app.matches.values.first else {
            throw UnplacedFault(
                "[App \(app.name)] matches no caller", "Add Unit=, AppId= or SecurityLabel=, or remove it.")
        }
        guard app.matches.count == 1 else {
            throw UnplacedFault(
                "[App \(app.name)] has more than one of Unit=, AppId= and SecurityLabel=",
                "Keep one. An empty value undoes an earlier file's.")
        }
        var claimed = [match]
        // A label's callers get the owner that an app id of the section's name would give.
        if case .securityLabel = match { claimed.append(.appID(app.name)) }
        if let twin = claimed.compactMap({ claims[$0] }).first {
            throw UnplacedFault("[App \(app.name)] names the same callers or owner as [App \(twin)]", "Keep one.")
        }
        for claim in claimed { claims[claim] = app.name }
        return AppRule(name: app.name, match: match, requirements: app.requirements)
    }
}
