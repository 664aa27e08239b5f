import KeystoreAPI
import KeystoreJSON
import SecretMemory

// The calls of io.keystored.User, by what they return.

extension Call<UserState> {
    static func state(_ uid: UInt32?) -> Call {
        Call("User.GetState", ["uid": uid.map(Int.init)], isRepeatable: true) { try $0.decoded() }
    }
}

extension Call<Void> {
    static func lock(_ uid: UInt32?) -> Call { Call("User.Lock", ["uid": uid.map(Int.init)]) { _ in } }

    static func unlock(_ passcode: SecretBytes?, _ uid: UInt32?) -> Call {
        Call("User.Unlock", ["passcode": passcode, "uid": uid.map(Int.init)]) { _ in }
    }

    static func offer(_ password: SecretBytes, _ newPassword: SecretBytes?, _ isRemote: Bool, _ uid: UInt32) -> Call {
        Call(
            "User.OfferLoginPassword",
            ["password": password, "newPassword": newPassword, "remote": isRemote ? true : nil, "uid": Int(uid)]
        ) { _ in }
    }

    static func answer(_ id: String, _ passcode: SecretBytes?, approve: Bool? = nil) -> Call {
        Call("User.AnswerPrompt", ["id": id, "passcode": passcode, "approve": approve]) { _ in }
    }
}

extension Call<SecretBytes?> {
    static func setPasscode(
        _ passcode: SecretBytes, _ proof: PasscodeProof?, _ newRecoveryCode: Bool, _ requireTPMGuard: Bool,
        _ isLoginPassword: Bool, _ uid: UInt32?
    ) throws(KeystoreError) -> Call {
        var current: SecretBytes?
        var code: SecretText?
        switch proof {
        case .passcode(let bytes): current = bytes
        case .recoveryCode(let bytes): code = try SecretText(recoveryCode: bytes)
        case nil: break
        }
        return Call(
            "User.SetPasscode",
            [
                "passcode": passcode, "current": current, "recoveryCode": code,
                "newRecoveryCode": newRecoveryCode ? true : nil, "requireTPMGuard": requireTPMGuard ? true : nil,
                "isLoginPassword": isLoginPassword ? true : nil, "uid": uid.map(Int.init),
            ]
        ) { reply in try reply["recoveryCode"].map { try SecretText(json: $0, .ignoreUnknown).utf8 } }
    }
}

extension Call<[Event]> {
    static func events(_ limit: Int?, _ alias: String?, _ since: Int?, _ uid: UInt32?) -> Call {
        Call(
            "User.ListEvents", ["limit": limit, "alias": alias, "since": since, "uid": uid.map(Int.init)],
            isRepeatable: true
        ) {
            try $0.decoded("events")
        }
    }
}

// A reply to a watch reads as nil if it carries no event.

extension Call<Bool?> {
    static func watchState(_ uid: UInt32?) -> Call {
        Call("User.WatchState", ["uid": uid.map(Int.init)], more: true) { try $0.decoded("locked", as: Bool.self) }
    }
}

extension Call<PromptEvent?> {
    static func watchPrompts(_ ownCallsOnly: Bool, _ notices: Bool) -> Call {
        Call(
            "User.WatchPrompts", ["ownCallsOnly": ownCallsOnly ? true : nil, "notices": notices ? true : nil],
            more: true
        ) { reply in
            if reply["used"] != nil { return .used(try reply.decoded("used")) }
            if reply["prompt"] != nil { return .opened(try reply.decoded("prompt")) }
            return reply["ended"] == nil ? nil : .ended(id: try reply.decoded("ended"))
        }
    }
}
