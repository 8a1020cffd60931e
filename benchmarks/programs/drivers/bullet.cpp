// Simulates a falling ball, a pendulum and a cloth, and checks them against
// physics.
#include "BulletSoftBody/btSoftBodyHelpers.h"
#include "BulletSoftBody/btSoftBodyRigidBodyCollisionConfiguration.h"
#include "BulletSoftBody/btSoftRigidDynamicsWorld.h"
#include "btBulletDynamicsCommon.h"
#include "expect.h"

static bool near(btScalar Value, btScalar Expected) {
  return btFabs(Value - Expected) < 0.1f;
}

static btRigidBody *add(btDynamicsWorld &World, btCollisionShape &Shape,
                        btScalar Mass, const btVector3 &Position) {
  btVector3 Inertia(0, 0, 0);
  Shape.calculateLocalInertia(Mass, Inertia);
  auto *Body = new btRigidBody(Mass, nullptr, &Shape, Inertia);
  Body->setCenterOfMassTransform(
      btTransform(btQuaternion::getIdentity(), Position));
  World.addRigidBody(Body);
  return Body;
}

int main() {
  btDefaultCollisionConstructionInfo Pools;
#ifdef LITTLE_MEMORY
  Pools.m_defaultMaxPersistentManifoldPoolSize = 64;
  Pools.m_defaultMaxCollisionAlgorithmPoolSize = 64;
#endif
  btSoftBodyRigidBodyCollisionConfiguration Configuration(Pools);
  btCollisionDispatcher Dispatcher(&Configuration);
  btDbvtBroadphase Broadphase;
  btSequentialImpulseConstraintSolver Solver;
  btBoxShape Floor({50, 1, 50}), Cube({1, 1, 1});
  btSphereShape Sphere(0.5f);
  btSoftRigidDynamicsWorld World(&Dispatcher, &Broadphase, &Solver,
                                 &Configuration);
  World.setGravity({0, -10, 0});
  auto Run = [&](int Seconds) {
    for (int Step = 0; Step < 120 * Seconds; ++Step)
      World.stepSimulation(1.f / 120, 0);
  };

  add(World, Floor, 0, {0, -1, 0});
  btRigidBody *Ball = add(World, Sphere, 1, {0, 10, 0});
  btRigidBody *Box = add(World, Cube, 1, {10, 3, 0});
  btRigidBody *Bob = add(World, Sphere, 1, {-7, 10, 0});
  btPoint2PointConstraint Rod(*Bob, {-3, 0, 0});
  World.addConstraint(&Rod);
  btSoftBody *Cloth = btSoftBodyHelpers::CreatePatch(
      World.getWorldInfo(), {0, 2, 10}, {2, 2, 10}, {0, 2, 12}, {2, 2, 12}, 6,
      6, 0, true);
  World.addSoftBody(Cloth);

  Run(1);
  EXPECT(near(Ball->getCenterOfMassPosition().y(), 5));
  EXPECT(Bob->getCenterOfMassPosition().y() < 8);
  EXPECT(near(Bob->getCenterOfMassPosition().distance({-10, 10, 0}), 3));
  Run(4);
  EXPECT(near(Ball->getCenterOfMassPosition().y(), 0.5f));
  EXPECT(near(Box->getCenterOfMassPosition().y(), 1));
  for (int I = 0; I < Cloth->m_nodes.size(); ++I)
    EXPECT(btFabs(Cloth->m_nodes[I].m_x.y()) < 0.5f);

  btVector3 From(10, 20, 0), To(10, -5, 0);
  btCollisionWorld::ClosestRayResultCallback Ray(From, To);
  World.rayTest(From, To, Ray);
  EXPECT(Ray.m_collisionObject == Box && near(Ray.m_hitPointWorld.y(), 2));
  World.removeConstraint(&Rod);
}
