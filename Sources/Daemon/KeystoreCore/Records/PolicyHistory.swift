import KeystoreAPI
import KeystoreJSON

/// What a record keeps once its policy has been made stricter.
struct PolicyHistory: Sendable {
    /// The policy that it was made with. Only that has held for all its life, and a backup may hold no more.
    let first: Restrictions
    /// What counted the wrong PINs under that policy.
    let firstPinEnforcer: Enforcer?
    /// How often the policy has changed.
    var revision: Int = 0
    /// When it last did.
    var time: Int
}

extension PolicyHistory: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        first = try fields.required("firstPolicy")
        firstPinEnforcer = try fields.optional("firstPinEnforcer")
        revision = try fields.required("revision")
        time = try fields.required("time")
    }

    var json: JSON {
        JSON(["firstPolicy": first, "firstPinEnforcer": firstPinEnforcer, "revision": revision, "time": time])
    }
}

/// The policy of a record has changed since a call read it, so what the call has passed counts for nothing.
struct PolicyChanged: Error {}

extension GatedRecord {
    /// Permits, grants and open keys are each for one revision of a record's policy.
    var revision: Int { facts.history?.revision ?? 0 }

    /// The record under the policy that it was made with, which is all that evidence may claim.
    var asMade: GatedRecord {
        var record = self
        record.facts.restrictions = facts.history?.first ?? restrictions
        return record
    }

    /// This later reading of a record, if it still has the policy of the `earlier` one.
    func underSamePolicy(as earlier: GatedRecord) throws(PolicyChanged) -> GatedRecord {
        guard revision == earlier.revision else { throw PolicyChanged() }
        return self
    }
}
