import KeystoreAPI
import KeystorePolicyFiles
import TestSupport
import Testing

@testable import KeystoreCore

/// Random calls, locks, clock jumps and restarts must give exactly what `Model` does.
struct ModelTests {
    @Test(.serialized, arguments: [(BackendKind.file, 1, 1500), (.tpm, 3, 900)])
    func agreesWithTheModel(backend: BackendKind, seed: UInt64, steps: Int) throws {
        var run = try Run(Bench(backend) { $0.retryDelays = Model.delays }, seed: seed)
        for step in 0..<steps {
            let (what, expected, actual) = try run.step(mayHavePasscode: step > steps / 6)
            try #require(actual == expected, "step \(step): \(what)")
            try run.compareState()
        }
        // A run that never got near a gate would agree with anything.
        let gates = [
            "ok", "DeviceLocked", "KeyNotValidNow", "KeyUsedUp", "WrongPin", "PinRequired", "AuthenticationFailed",
            "AuthenticationRequired", "WrongPasscode", "Throttled", "KeyInvalidated",
        ]
        #expect(Set(gates).subtracting(run.seen) == [])
    }

    struct Run {
        let bench: Bench
        var random: SeededGenerator
        var model = Model()
        var passcode = "passcode 0"
        var recoveryCode: RecoveryCode?
        var seen = Set<String>()

        init(_ bench: Bench, seed: UInt64) { (self.bench, random) = (bench, SeededGenerator(seed: seed)) }

        typealias Step = (what: String, expected: KeystoreError?, actual: KeystoreError?)

        mutating func step(mayHavePasscode: Bool) throws -> Step {
            let alias = "key \(random.number(below: 6))"
            let step =
                switch random.number(below: 100) {
                case 0..<50: try model.keys[alias] == nil ? create(alias) : sign(alias)
                case 50..<55: try delete(alias)
                case 55..<67: try lock()
                case 67..<82: try unlock()
                case 82..<85 where mayHavePasscode: try setPasscode()
                case 85..<88: try restart()
                default: moveClocks()
                }
            seen.insert(step.actual?.wire.name.split(separator: ".").last.map(String.init) ?? "ok")
            return step
        }

        func compareState() throws {
            let state = try bench.state()
            try #require([state.locked, state.unlockedSinceStart] == [model.isLocked, model.wasUnlocked])
            try #require(state.attemptsLeft == model.passcode.map { $0.limit - $0.failures })
            let keys = try bench.core.keys.list(request([:]), in: bench.call()).keys
            try #require(keys.map(\.alias) == model.keys.keys.sorted())
            for key in keys {
                let entry = try #require(model.keys[key.alias])
                try #require(key.usesLeft == key.policy.maxUses.map { $0 - entry.uses })
                try #require(key.pinAttemptsLeft == entry.pin.map { $0.limit - $0.failures })
            }
        }

        private mutating func pick<Value>(_ values: Value...) -> Value { values[random.number(below: values.count)] }

        private mutating func create(_ alias: String) throws -> Step {
            let methods: [AuthenticationMethod]? = pick(nil, nil, [.passcode], [.polkit])
            let policy = Policy(
                accessibility: pick(.always, .afterFirstUnlock, .whenUnlocked),
                authentication: methods.map { Authentication($0, validSeconds: pick(0, 45)) },
                pinAttempts: pick(nil, nil, 2, 7),
                notBefore: pick(nil, nil, nil, model.wall), notAfter: pick(nil, nil, nil, model.wall + 500),
                maxUses: pick(nil, nil, 2))
            let actual = failure {
                let key = try bench.create(alias, policy, pin: policy.pinAttempts == nil ? nil : "1234")
                model.keys[alias] = Model.Entry(key: key, pin: policy.pinAttempts.map { Model.Counter(limit: $0) })
            }
            return ("create \(policy)", methods == [.passcode] && model.passcode == nil ? .passcodeNotSet : nil, actual)
        }

        private mutating func delete(_ alias: String) throws -> Step {
            let actual = failure { try bench.delete(alias) }
            return ("delete", model.keys.removeValue(forKey: alias) == nil ? .keyNotFound(alias: alias) : nil, actual)
        }

        private mutating func sign(_ alias: String) throws -> Step {
            let key = try #require(model.keys[alias]).key
            let pin = key.policy.pinAttempts == nil ? nil : pick("1234", "1234", "4321", "4321", nil)
            let person: Model.Person = pick(.absent, .approves, .approves, .refuses, .mistypes)
            bench.machine.state.withLock {
                $0.verdict = person == .absent ? .unavailable : person == .approves ? .approved : .refused
            }
            let call: @Sendable () throws -> Void = { [bench] in try bench.sign(with: key, pin: pin) }
            let answer = person == .approves ? passcode : person == .mistypes ? "mistyped" : nil
            let actual = failure { try person == .absent ? call() : bench.withPrompter(answering: answer, call) }
            return (
                "sign \(key.policy) \(pin ?? "") \(person)",
                model.sign(alias, pinIsRight: pin.map { $0 == "1234" }, person), actual
            )
        }

        private mutating func lock() throws -> Step {
            let way = random.number(below: 4)
            switch way {
            case 0: try bench.lock()
            case 1: try bench.stores.machineWillSleep()
            default:
                try bench.stores.note(way == 2 ? .screenLocked : .loggedOut, of: Bench.uid)
                model.isScreenLocked = way == 2
            }
            model.lock()
            return ("lock \(way)", nil, nil)
        }

        private mutating func unlock() throws -> Step {
            if random.number(below: 4) == 0 {
                try bench.stores.note(.screenUnlocked, of: Bench.uid)
                model.isScreenLocked = false
                if model.passcode == nil { model.unlock() }
                return ("unlock the screen", nil, nil)
            }
            // Wrong guesses come in runs, or the delays would never be reached.
            let isRight = random.number(below: 5) < (model.passcode?.failures ?? 0 > 1 ? 1 : 3)
            let guess = model.passcode == nil ? nil : isRight ? passcode : "mistyped"
            let expected = guess == nil ? nil : model.provePasscode(isRight: isRight)
            if expected == nil { model.unlock() }
            return (
                "unlock \(isRight)", expected, failure { try bench.unlock(guess) }
            )
        }

        private mutating func setPasscode() throws -> Step {
            let new = "passcode \(random.next())"
            let givesPasscode = recoveryCode != nil && pick(true, false)
            let expected = givesPasscode ? model.provePasscode(isRight: true) : nil
            let actual = failure {
                recoveryCode =
                    try bench.setPasscode(
                        new, current: givesPasscode ? passcode : nil, code: givesPasscode ? nil : recoveryCode)
                    ?? recoveryCode
            }
            if expected == nil {
                (passcode, model.passcode) = (new, Model.Counter(limit: 10))
                model.unlock()
            }
            return ("set the passcode", expected, actual)
        }

        private mutating func restart() throws -> Step {
            let reboots = pick(true, false)
            model.restart(rebooting: reboots)
            bench.machine.state.withLock {
                ($0.boots, $0.secondsSinceBoot) = ($0.boots + (reboots ? 1 : 0), model.sinceBoot)
            }
            try bench.restart()
            return ("restart", nil, nil)
        }

        private mutating func moveClocks() -> Step {
            model.wall += pick(0, 1, 400, -400)
            model.sinceBoot += pick(0, 1, 15, 29, 45)
            bench.machine.state.withLock { ($0.wall, $0.secondsSinceBoot) = (model.wall, model.sinceBoot) }
            return ("move the clocks", nil, nil)
        }
    }
}
